"""The sample RAG service, and the demo that monitors it."""
