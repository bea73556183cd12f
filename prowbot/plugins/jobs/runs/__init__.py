"""What `trigger`, `skip` and `override` share: the record of runs, running them, and reporting them."""
