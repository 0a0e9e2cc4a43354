# Copy to .github/workflows/. Each push to main saves its results, and pull requests are held against them.
name: RAG gate

on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      # Pull requests from forks and from Dependabot get no secrets, and a token that cannot comment.
      RESTRICTED: ${{ github.actor == 'dependabot[bot]' || (github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install rag-monitor
        env:
          SOURCE: ${{ vars.RAG_MONITOR_SOURCE }} # a wheel's URL, or git+https://... with a commit
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "$SOURCE"

      - name: Start the candidate
        run: docker compose up --detach --wait # replace with whatever starts your service

      - name: Fetch the last results of main
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: rag-gate-${{ github.event.pull_request.base.sha }}
          restore-keys: rag-gate-

      - name: Gate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          RAG_TOKEN: unused # monitor.yaml names it, but a candidate on another origin is sent no credentials
          ALLOWED: ${{ contains(github.event.pull_request.labels.*.name, 'allow-regression') }}
          TITLE: ${{ github.event.pull_request.title }}
        run: |
          options=(--junit gate.xml --markdown gate.md --out gate.json)
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then options+=(--sample 300); fi
          if [ -f baseline.json ]; then options+=(--baseline baseline.json); fi
          if [ "$ALLOWED" = true ]; then options+=(--allow-regression "$TITLE"); fi
          if [ "$RESTRICTED" = true ]; then
            options+=(--metrics recall@3 --min-pass-rate recall@3=0.7) # any metrics that need no LLM judge
          else
            options+=(--min-pass-rate 0.7)
          fi
          rag-monitor gate --no-database --url http://localhost:8000/ask "${options[@]}"

      - name: Report
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat gate.md >> "$GITHUB_STEP_SUMMARY"
          if [ -n "$NUMBER" ] && [ "$RESTRICTED" != true ]; then
            gh pr comment "$NUMBER" --body-file gate.md --edit-last --create-if-none
          fi

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: rag-gate
          path: |
            gate.xml
            gate.json

      - name: Make these results the baseline
        if: github.event_name == 'push'
        run: cp gate.json baseline.json
      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: baseline.json
          key: rag-gate-${{ github.sha }}
