"""What runs inside the model process. Nothing outside this package may import it, because it imports torch."""
