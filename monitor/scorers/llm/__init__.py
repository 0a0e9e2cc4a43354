"""The LLM judge: one structured call a case to any OpenAI-compatible server."""
