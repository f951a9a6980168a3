"""Where the daemon meets the network: spans in; notifications, metrics and pages out."""
