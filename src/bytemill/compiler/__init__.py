"""A Spec to the flat tables that the kernels run over. Modules are imported by name, when needed."""
