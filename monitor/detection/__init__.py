"""Did quality fall? Numbers and the time go in, findings come out, and nothing here does I/O."""
