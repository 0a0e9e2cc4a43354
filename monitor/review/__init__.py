"""People's labels, and how the judge compares with them."""
