"""The values that every part shares, and the protocols between the parts."""
