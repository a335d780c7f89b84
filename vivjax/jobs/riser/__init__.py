"""`vivjax forecast`, `vivjax generate` and their experiments."""
