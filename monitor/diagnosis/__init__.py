"""Why did quality fall? Answers from before and after go in, and a cause comes out."""
