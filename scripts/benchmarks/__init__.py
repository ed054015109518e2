"""Each module measures tf-refit beside a peer, in one run."""
