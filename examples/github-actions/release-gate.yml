# Copy this to .github/workflows/ in the repository that holds thresholds.toml, and set VISADO_SOURCE.
name: Release gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # A path in this repository, or a git URL pinned to a commit: git+https://HOST/OWNER/REPOSITORY@COMMIT
  VISADO_SOURCE: ./vendor/visado

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install visado
        run: python -m pip install "$VISADO_SOURCE"

      # If the model or the data live outside the repository, fetch them here.

      # visado finds outputs by the content of the model and of each image, so an older cache is never stale.
      - name: Restore the inference cache
        uses: actions/cache/restore@v4
        with:
          path: .visado
          key: visado-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: visado-${{ runner.os }}-

      # Having no archive is fine. A failed download stops the job, or a loosened limit could go unseen.
      - name: Fetch the last release's evidence
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tag=$(gh release list --exclude-drafts --exclude-pre-releases --limit 1 --json tagName --jq '.[].tagName')
          if [ -n "$tag" ]; then
            assets=$(gh release view "$tag" --json assets --jq '.assets[].name')
            if grep -qxF evidence.zip <<< "$assets"; then
              gh release download "$tag" --pattern evidence.zip --dir "$RUNNER_TEMP/previous"
            fi
          fi

      - name: Judge the model
        run: |
          if [ -f "$RUNNER_TEMP/previous/evidence.zip" ]; then
            pytest --visado-previous="$RUNNER_TEMP/previous/evidence.zip"
          else
            pytest
          fi

      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f reports/summary.md ]; then
            cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
          else
            echo "## INCOMPLETE: the run gave no verdict. See the log." >> "$GITHUB_STEP_SUMMARY"
          fi

      # Each file is named, because reports/private holds the real names of images and patients.
      - name: Upload the report, the JUnit file and the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: visado
          path: |
            reports/report.html
            reports/verdict.json
            reports/junit.xml
            reports/evidence.zip

      # Also after a FAIL, when the next run is most likely to want the same outputs.
      - name: Save the inference cache
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: .visado
          key: visado-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
