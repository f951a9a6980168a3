# Laid over the default rules. Edit it while the stack runs; spanwatch reloads it.
version: 1
prices: # The demo's models are made up, so they have no list price.
  example-large*: {input: 3, cached_input: 0.3, output: 15}
rules: []
