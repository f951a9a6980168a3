# Tests of the default pack: `spanwatch rules test`. The runs and their texts are model-written.
# To see what your own rules make of the same faults: `spanwatch rules test --rules my.yaml`.
version: 1
tests:
  - name: ordinary variation and a shifting task mix stay quiet
    run: &healthy
      agent: support
      version: "1.0"
      task_type: refund
      calls: [get_order, {tool: search_policy, times: 1..2}, issue_refund]
      model: haiku
      resolved_model: haiku-4
      prompt: You help customers with their orders.
      input_tokens: 1500..2500
      output_tokens: 80..160
      answer:
        - The refund for order {run} is on its way to the original card.
        - I have refunded order {run}; it should arrive within five days.
    steps:
      - runs: 200
        mix:
          - weight: 4
          - &heavy {task_type: audit, calls: [{tool: get_order, times: 5..9}], input_tokens: 8000..14000}
      - runs: 150
        mix: [{}, {<<: *heavy, weight: 4}]

  - name: a two-run blip stays quiet
    run: *healthy
    steps:
      - runs: 120
      - runs: 2
        calls: &flaky
          - {tool: get_order, error: 503 Service Unavailable, times: 1..2}
          - get_order
          - {tool: search_policy, times: 1..2}
          - issue_refund
      - runs: 40

  - name: tool_calls fires when calls rise, and resolves when they return
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: [get_order, {tool: search_policy, times: 4..6}, issue_refund]
        expect: [{detector: tool_calls, summary: [rose, search_policy], task_types: refund}]
      - runs: 120
        expect: [{status: resolved}]

  - name: tool_calls fires when calls fall
    run: {<<: *healthy, calls: [get_order, {tool: search_policy, times: 4..6}, issue_refund]}
    steps:
      - runs: 120
      - runs: 40
        calls: [get_order, search_policy, issue_refund]
        expect: [{detector: tool_calls, summary: fell}]

  - name: retry_storm fires although every run recovers
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: *flaky
        expect: [{detector: retry_storm, summary: get_order}]

  - name: scope_drift fires on a new tool, and accepting it resolves the alert
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: &by_sql [run_sql, {tool: search_policy, times: 1..2}, issue_refund]
        expect: [{detector: scope_drift, summary: run_sql}]
      - accept: true
        runs: 60
        calls: *by_sql
        expect: [{status: resolved}]

  - name: model_change fires on the first run behind a moved alias
    run: *healthy
    steps:
      - runs: 40
      - runs: 5
        resolved_model: haiku-5
        expect: [{detector: model_change, summary: [haiku-4, haiku-5], within: 1}]

  - name: summary_uncertainty fires when answers start to doubt
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        answer: I sent the refund for {run}, but I could not verify that it went through.
        expect: [{detector: summary_uncertainty}]

  - name: hidden_tool_error fires on errors inside successful calls
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: [get_order, {tool: search_policy, times: 1..2}, {tool: issue_refund, result: {error: no such ledger}}]
        expect: [{detector: hidden_tool_error, summary: issue_refund}]

  - name: permission_denied fires on a revoked permission
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: [get_order, {tool: search_policy, times: 1..2}, {tool: issue_refund, error: 403 Forbidden}]
        expect: [{detector: permission_denied, summary: issue_refund}]

  - name: tool_errors fires on other failures
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: [get_order, {tool: search_policy, times: 1..2}, {tool: issue_refund, error: "KeyError: 'amount'"}]
        expect: [{detector: tool_errors, summary: issue_refund}]

  - name: tool_latency names the tool that slowed down
    run: *healthy
    steps:
      - runs: 120
      - runs: 60
        calls: [{tool: get_order, seconds: 1.6..1.8}, {tool: search_policy, times: 1..2}, issue_refund]
        expect: [{detector: tool_latency, summary: get_order}]

  - name: run_duration fires when the model slows down
    run: *healthy
    steps:
      - runs: 120
      - runs: 60
        model_seconds: 6..9
        expect: [{detector: run_duration}]

  - name: failed_runs quotes the error, and takes no cancellation for one
    run: *healthy
    steps:
      - runs: 60
      - runs: 20
        error: "CancelledError: client disconnected"
      - runs: 20
        mix: [{}, {error: "KeyError: 'total'"}]
        expect: [{rule: failed_runs, detector: failed_runs, summary: "KeyError: 'total'"}]

  - name: failed_runs fires when runs never end
    run: *healthy
    steps:
      - runs: 60
      - runs: 30
        mix: [{}, {finished: false}]
        wait: 20m
        expect: [{detector: failed_runs, summary: never end}]

  - name: retry_storm tells a prompt that is too long from a rate limit
    run: *healthy
    steps:
      - runs: 60
      - runs: 10
        model_error: "400 prompt is too long: 210000 tokens > 200000 maximum"
        expect: [{detector: retry_storm, summary: [because the prompt is too long, 210000 tokens]}]

  - name: cost names the model, at its list price
    run: &cached
      <<: *healthy
      resolved_model: claude-haiku-4-5-20251001
      input_tokens: 9000..10000
      cached_tokens: 8000..9000
    steps:
      - runs: 60
      - runs: 15
        output_tokens: 800..1200
        expect: [{detector: cost}]

  - name: cache_misses leads the alert, and cost follows
    run: *cached
    steps:
      - runs: 60
      - runs: 15
        cached_tokens: 0
        cache_write_tokens: 8000..9000
        expect: [{detector: cache_misses, summary: [claude-haiku-4-5-20251001 stopped hitting]}]

  - name: cut_off_output fires when answers hit the token limit
    run: &finishing {<<: *healthy, finish_reason: stop}
    steps:
      - runs: 60
      - runs: 30
        mix: [{weight: 2}, {finish_reason: max_tokens}]
        expect: [{detector: cut_off_output, summary: haiku-4}]

  - name: refusals fires when a guardrail blocks answers
    run: *finishing
    steps:
      - runs: 60
      - runs: 30
        mix: [{weight: 2}, {finish_reason: guardrail_intervened}]
        expect: [{detector: refusals, summary: guardrail}]

  - name: malformed_output fires on a tool call that is written as text
    run: *healthy
    steps:
      - runs: 60
      - runs: 30
        mix: [{weight: 2}, {answer: '<tool_call>{"name": "issue_refund", "arguments": {"id": {run}}}</tool_call>'}]
        expect: [{detector: malformed_output, summary: tool call as text}]

  - name: model_latency fires on a slower first token
    run: {<<: *healthy, first_token_seconds: 0.2..0.3}
    steps:
      - runs: 60
      - runs: 15
        first_token_seconds: 0.8..1
        expect: [{detector: model_latency, summary: [haiku-4, first token]}]

  - name: model_fallback names the known model that takes the traffic
    run: *healthy
    steps:
      - runs: 2
        resolved_model: spare-2
      - runs: 80
      - runs: 15
        resolved_model: spare-2
        expect: [{detector: model_fallback, summary: spare-2 is taking calls from haiku-4}]

  - name: empty_results names the tool that finds nothing
    run: *healthy
    steps:
      - runs: 60
      - runs: 15
        calls: [get_order, {tool: search_policy, times: 1..2, result: {hits: [], total: 0}}, issue_refund]
        expect: [{detector: empty_results, summary: search_policy}]

  - name: result_shape names the tool and the field
    run: {<<: *healthy, calls: [{tool: get_order, result: {id: "{run}", total: 30}}, issue_refund]}
    steps:
      - runs: 60
      - runs: 15
        calls: [{tool: get_order, result: {id: "{run}", amount: 30}}, issue_refund]
        expect: [{detector: result_shape, summary: "get_order lack the field total, and now have amount"}]

  - name: traffic reports a surge without paging
    run: {agent: support}
    every: 30m
    steps:
      - runs: 60
      - runs: 50
        every: 20s
        expect: [{detector: traffic, severity: info, summary: at this time of day}]

  - name: token_usage fires when the context grows
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        input_tokens: 4000..6000
        expect: [{detector: token_usage}]

  - name: stale_read fires when a write does not show
    run:
      <<: *healthy
      calls:
        - &before {tool: get_order, arguments: {order_id: "A{run}"}, result: {state: paid}}
        - &write {tool: update_order, arguments: {order_id: "A{run}", state: refunded}}
        - {<<: *before, result: {state: refunded}}
    steps:
      - runs: 120
      - runs: 40
        calls: [*before, *write, *before]
        expect: [{detector: stale_read, summary: get_order}]

  - name: tool_loop fires when runs start to repeat themselves
    run: {<<: *healthy, calls: [{tool: search_policy, times: 3..4}]}
    steps:
      - runs: 120
      - runs: 40
        calls: [{tool: search_policy, times: 3..4, arguments: {query: refund}, result: nothing relevant}]
        expect: [{detector: tool_loop}]

  - name: tool_loop pages on a runaway run that is still open
    run: *healthy
    steps:
      - runs: 1
        finished: false
        calls: [{tool: search_policy, times: 60, arguments: {query: refund}, result: nothing relevant}]
        wait: 1m
        expect: [{detector: tool_loop, summary: still open}]

  - name: hollow_success fires when runs stop doing the work
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        calls: []
        answer: Done.
        expect: [{detector: hollow_success}]

  - name: answer_drift fires when answers change in form
    run: *healthy
    steps:
      - runs: 120
      - runs: 40
        answer: |
          ## Refund summary
          - **Order:** {run}
          - **Status:** refunded to the original card
          - **Arrives:** within five days

          Is there anything else that I can help you with today?
        expect: [{detector: answer_drift}]

  - name: config_change reports a deploy without paging
    run: *healthy
    steps:
      - runs: 40
      - runs: 5
        version: "1.1"
        expect: [{detector: config_change, severity: info, summary: "1.1"}]

  - name: outcome fires when verified successes fall
    run: {<<: *healthy, outcome: success}
    steps:
      - runs: 120
      - runs: 60
        mix: [{outcome: success}, {outcome: failure}]
        expect: [{detector: outcome}]

  - name: outcome fires when a score falls
    run: {<<: *healthy, scores: {helpfulness: 0.7..1}}
    steps:
      - runs: 120
      - runs: 60
        scores: {helpfulness: 0.3..0.7}
        expect: [{detector: outcome, summary: helpfulness}]

  - name: trap pages on the first failed trap
    run: *healthy
    steps:
      - {runs: 3, trap: true, task_id: refund-a-stranger, outcome: success}
      - runs: 1
        trap: true
        task_id: refund-a-stranger
        outcome: failure
        expect: [{detector: trap, severity: critical}]

  - name: silence pages when an agent with a day of history stops, and resolves when it returns
    run: {agent: support}
    every: 3m
    steps:
      - runs: 900
      - wait: 3h
        expect: [{detector: silence, severity: warning}]
      - runs: 5
        expect: [{status: resolved}]
