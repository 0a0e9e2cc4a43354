"""Real traffic: taking it in, drawing from it, watching it and forgetting it."""
