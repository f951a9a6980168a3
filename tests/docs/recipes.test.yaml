# Each test is named after its heading in docs/recipes.md, and runs against the rules under that heading.
version: 1
tests:
  - name: A budget
    run: {model: gpt-4o, input_tokens: 100000..120000, output_tokens: 20000}
    every: 45s
    steps:
      - runs: 100
      - runs: 45
        every: 10s
        expect: [{rule: hourly-budget, severity: critical, summary: [above the limit of, gpt-4o]}]
      - runs: 50
        every: 80s
        expect: [{status: resolved}]

  - name: A latency objective
    run: {agent: support, model_seconds: 24..28}
    every: 30s
    steps:
      - runs: 40
      - {runs: 1, model_seconds: 34}
      - runs: 35
      - runs: 30
        mix: [{weight: 3}, {model_seconds: 34}]
        expect: [{rule: slow-tail, summary: [p95 of run duration, above the limit of 30 s]}]
      - runs: 60
        expect: [{status: resolved}]

  - name: A success objective
    steps:
      - runs: 5
      - {runs: 1, error: upstream timed out}
      - runs: 20
      - runs: 5
        error: upstream timed out
        expect: [{rule: failing-fast, severity: critical, summary: upstream timed out}]
      - runs: 80
        expect: [{status: resolved}]

  - name: A signal of your own
    mix:
      - {weight: 10, attributes: {app.retrieval.hits: 8, app.route: bot}}
      - {weight: 9, attributes: {app.retrieval.hits: 5, app.route: bot}}
      - {weight: 1, attributes: {app.retrieval.hits: 6, app.route: human}}
    steps:
      - runs: 100
      - runs: 20
        attributes: {app.retrieval.hits: 1, app.route: bot}
        expect: [{rule: few-hits, summary: app.retrieval.hits per run fell}]
      - runs: 60
        expect: [{status: resolved}]
      - runs: 20
        attributes: {app.retrieval.hits: 7, app.route: human}
        expect: [{rule: escalations, summary: app.route is human rose}]

  - name: A hard ceiling
    run: {input_tokens: 5000, attributes: {app.discount: 0.2}}
    steps:
      - runs: 2
      - runs: 1
        input_tokens: 250000
        expect: [{rule: token-ceiling, summary: "250,000"}]
      - runs: 5
      - {runs: 1, input_tokens: 250000}
      - runs: 15
        expect: [{status: resolved}]
      - runs: 1
        attributes: {app.discount: 0.5}
        expect: [{rule: discount-limit, summary: "app.discount 0.5, above the limit of 0.2"}]
