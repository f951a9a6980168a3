"""What spanwatch stores: its schema, its format numbers and its upgrades."""
