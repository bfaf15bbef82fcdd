"""Settings for TensorBoard's dashboards."""
