# Exec providers for the autoscaler: see docs/providers.md.
