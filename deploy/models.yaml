# The models that the `offline` image holds. Copy these two sections from your monitor.yaml; empty means the defaults.
# The default model for traffic is added. For another, list a target here with its `traffic.embedding_model`.
sas: {}
local_judge: {}
