"""What each command shows. A module's `blocks` lists it, for `cli/output` to lay out."""
