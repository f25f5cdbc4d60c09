# Holds a model to limits on your own labelled signatures. docs/measuring.md shows how to call it.
name: Evaluate a signature verifier

on:
  workflow_call:
    inputs:
      inkproof:
        description: What pip installs, such as a wheel's path or git+URL@TAG.
        type: string
        required: true
      data:
        description: A folder, archive or CSV file on the runner or in your repository.
        type: string
        required: true
      model:
        description: An alias, a version, a bundle's folder or starter.
        type: string
        default: challenger
      workspace:
        description: >-
          The workspace that holds the registry, on a runner of your own. Without it,
          the runner's own is used, from INKPROOF_HOME or its user's data folder.
        type: string
        default: ""
      references:
        type: number
        default: 5
      max-eer:
        description: In percent.
        type: number
        default: 10
      max-false-accept:
        description: The percentage of forgeries that may be accepted.
        type: number
        default: 100
      max-review:
        description: The percentage of genuine signatures that may go to review.
        type: number
        default: 100
      no-regression:
        type: boolean
        default: true
      runs-on:
        type: string
        default: ubuntu-latest

permissions:
  contents: read

jobs:
  evaluate:
    runs-on: ${{ inputs.runs-on }}
    env:
      DATA: ${{ inputs.data }}
      INKPROOF: ${{ inputs.inkproof }}
      WORKSPACE: ${{ inputs.workspace }}
      MAX_EER: ${{ inputs.max-eer }}
      MAX_FALSE_ACCEPT: ${{ inputs.max-false-accept }}
      MAX_REVIEW: ${{ inputs.max-review }}
      MODEL: ${{ inputs.model }}
      NO_REGRESSION: ${{ inputs.no-regression && '--no-regression' || '' }}
      REFERENCES: ${{ inputs.references }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: |
          python -m venv "$RUNNER_TEMP/inkproof"
          "$RUNNER_TEMP/inkproof/bin/pip" install --quiet "$INKPROOF"
      - name: Refuse to compare with the champion of an empty workspace
        if: inputs.no-regression
        run: >-
          "$RUNNER_TEMP/inkproof/bin/inkproof" models list ${WORKSPACE:+"--workspace=$WORKSPACE"} --json
          | python -c 'import json, sys; sys.exit(None if json.load(sys.stdin).get("versions")
          else "This workspace has no models. Give the input workspace.")'
      - run: >-
          "$RUNNER_TEMP/inkproof/bin/inkproof" evaluate --track --model "$MODEL"
          --references "$REFERENCES" --max-eer "$MAX_EER" ${NO_REGRESSION:+"$NO_REGRESSION"}
          ${WORKSPACE:+"--workspace=$WORKSPACE"}
          --max-false-accept "$MAX_FALSE_ACCEPT" --max-review "$MAX_REVIEW"
          --junit "$RUNNER_TEMP/junit.xml" --summary "$GITHUB_STEP_SUMMARY" -- "$DATA"
      # Only figures leave the runner: no image, name or score of any one person.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: inkproof-junit
          path: ${{ runner.temp }}/junit.xml
