# A CI job that fails on a new finding or on a significantly lower metric, and accepts the findings
# of baseline.json. Any CI system that reads JUnit XML can run the same command.
#
# Before it, run your toolchain to write the dump. To accept a result, commit its report.json as
# the new baseline.json.
parity:
  script:
    - >-
      nnparity compare examples/resa/model.onnx
      --input examples/resa/input.npy --against examples/resa/dump
      --baseline examples/ci/baseline.json
      --junit junit.xml --json report.json --html report.html
  artifacts:
    when: always
    paths: [report.json, report.html]
    reports:
      junit: junit.xml
