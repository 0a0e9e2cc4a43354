"""Notices when a RAG system gets worse, and says why."""
