# The models that the `offline` image holds. Copy these two sections from your monitor.yaml; empty means the defaults.
sas: {}
local_judge: {}
