"""Other tools, and what it takes to run them beside ours."""
