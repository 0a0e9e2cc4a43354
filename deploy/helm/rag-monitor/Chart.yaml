apiVersion: v2
name: rag-monitor
description: Notices when a RAG system gets worse, and says why
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
