"""What `trigger`, `skip` and `override` share: the record of each run, its execution, its status and its pages."""
