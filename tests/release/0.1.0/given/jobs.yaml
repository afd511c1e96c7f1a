# The jobs that e2e/record-release records and e2e/upgrade takes through an upgrade. They read the folder `bucket`.
#
# `/gate N` holds the tasks numbered N and above until the script lets the job go. Only the test cluster's image has it.
# The input and the steps are chosen so that a change to the rules for lines, numbers or sums changes the output.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: scripts}
    data:
      gate.sh: |
        [ ! -x /gate ] || /gate "$1"
      words.sh: |
        echo "reading split $mapreduce_task_partition as $ROLE" >&2
        echo "reporter:counter:Words,Splits,$words_step" >&2
        awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'
        [ "$mapreduce_task_partition" != 3 ]

  - &job
    apiVersion: kmr.dev/v1
    kind: MapReduceJob
    metadata: {name: finished}
    spec:
      <<: &common
        image: GATED_IMAGE
        input: &lines {paths: [s3://data/lines], maxFilesPerSplit: 1}
        files: [{configMap: {name: scripts}}]
        uber: true
      output: {path: s3://data/out/finished, mode: Overwrite}
      properties: {words.step: "1"}
      map:
        <<: &small
          resources: {requests: {cpu: 20m, memory: 128Mi}, limits: {memory: 128Mi}}
          parallelism: 1
          speculative: false
        command: [sh, words.sh]
        env: [{name: ROLE, value: counter}]
        maxAttempts: 1
        maxFailedPercent: 25
      combine: {builtin: sum}
      reduce: {<<: *small, builtin: sum, tasks: 2, env: [{name: ROLE, value: counter}]}

  - <<: *job
    metadata: {name: failed}
    spec:
      <<: *common
      output: {path: s3://data/out/failed}
      map: {<<: *small, command: [sh, -c, "cat; echo 'no such column' >&2; exit 3"], maxAttempts: 2}

  # Deleted once it has finished.
  - <<: *job
    metadata: {name: kept}
    spec: &count
      input: {paths: [s3://data/lines]}
      output: {path: s3://data/out/kept}
      map: {<<: *small, builtin: words}
      reduce: {<<: *small, builtin: sum, tasks: 2}
      storage: {keepHistory: true}

  # The same, but it leaves only its output and a released claim. It is made again after the upgrade.
  - <<: *job
    metadata: {name: deleted, labels: {applied: twice}}
    spec: {<<: *count, output: {path: s3://data/out/deleted}, storage: {keepHistory: false}}

  # Held with one of its two parts published.
  - <<: *job
    metadata: {name: committing, labels: {applied: at-commit}}
    spec: {<<: *count, output: {path: s3://data/out/committing, mode: Overwrite}, storage: {keepHistory: false}}

  # Two of its maps have left shuffle data.
  - <<: *job
    metadata: {name: suspended-in-maps}
    spec: &sort
      <<: *common
      output: {path: s3://data/out/suspended-in-maps}
      map: {<<: *small, command: [sh, -c, "sh gate.sh 2; tr '~' '\\r'"]}
      shuffle: {partitioner: TotalOrder, sortBy: "-k1,1nr -k2,2"}
      reduce: {<<: *small, command: [cat], tasks: 2, slowStart: 1}

  # Its maps and merges are done, and one reducer has left a pending upload. The last reducer gets no input.
  - <<: *job
    metadata: {name: suspended-in-reduces}
    spec:
      <<: *common
      output: {path: s3://data/out/suspended-in-reduces}
      map: {<<: *small, command: [awk, '{ print NR % 2 "\t" $0 }']}
      shuffle: {partitioner: Modulo}
      mergeShuffle: true
      reduce: {<<: *small, command: [sh, -c, "sh gate.sh 1; cat; echo end"], tasks: 3}

  # Two of its maps have left pending uploads. Its mapper leaves input unread.
  - <<: *job
    metadata: {name: suspended-map-only}
    spec:
      <<: *common
      output: {path: s3://data/out/suspended-map-only}
      map: {<<: *small, command: [sh, -c, 'sh gate.sh 2; read -r key rest; echo "$key"']}

  # Planned, but no node takes its first worker until the template is removed.
  - <<: *job
    metadata: {name: suspended-before-tasks}
    spec:
      input: {paths: [s3://data/sums], format: KeyValue}
      output: {path: s3://data/out/suspended-before-tasks}
      map: {<<: *small, builtin: grep, grep: {pattern: "^[0-9]"}, podTemplate: {spec: {nodeSelector: {gate: open}}}}
      reduce: {<<: *small, builtin: aggregate}
      uber: false

  - <<: *job
    metadata: {name: running}
    spec: {<<: *sort, output: {path: s3://data/out/running}, uber: false}

  # It loses its AppMaster before it is let go.
  - <<: *job
    metadata: {name: replaced}
    spec: {<<: *sort, output: {path: s3://data/out/replaced}}

  # Staged, and waiting for the claim of `replaced`, whose parts it then writes again.
  - <<: *job
    metadata: {name: waiting, labels: {applied: last}}
    spec: {<<: *sort, output: {path: s3://data/out/replaced, mode: Overwrite}}

  - apiVersion: kmr.dev/v1
    kind: CronMapReduceJob
    metadata: {name: minutely}
    spec:
      schedule: "* * * * *"
      successfulJobsHistoryLimit: 100
      jobTemplate:
        spec: {<<: *count, output: {path: "s3://data/out/minutely/$(scheduledTime)"}, storage: {keepHistory: false}}
