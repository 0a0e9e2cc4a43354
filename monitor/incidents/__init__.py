"""Who hears of a finding, and when."""
