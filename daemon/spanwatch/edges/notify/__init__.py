"""Delivery: alert transitions wait in an outbox until each receiver has taken them."""
