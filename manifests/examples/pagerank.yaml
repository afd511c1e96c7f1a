# Ranks pages until no rank moves by more than the tolerance. Each input line is a link: a page, a tab and its target.
# A page's rank is 0.15, plus 0.85 times the shares that it gets. A page with no links passes nothing on.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: pagerank
spec:
  image: busybox:1.37
  parameters: {tolerance: "0.001"}
  properties: {tolerance: $(tolerance)}
  # Between stages and rounds, a line is a page, its rank and its targets, with tabs between them.
  files:
    - name: gather.awk
      content: |
        BEGIN { FS = "\t" }
        # Joining "" to a field makes awk compare it as text, so 007 is not 7.
        $1 "" != page { printf "%s%s\t1", (NR > 1 ? "\n" : ""), $1; page = $1 "" }
        $2 != "" { printf "\t%s", $2 }
        END { if (NR) print "" }
    - name: share.awk
      content: |
        BEGIN { FS = "\t" }
        {
          print $1 "\tpage\t" $0
          if (NF > 2) share = sprintf("%.12g", $2 / (NF - 2))
          for (i = 3; i <= NF; i++) print $i "\t" share
        }
    - name: add.awk
      content: |
        function finish() {
          rank = 0.15 + 0.85 * shares
          if (rank - old > tolerance || old - rank > tolerance) moving++
          printf "%s\t%.12g%s\n", page, rank, targets
          shares = 0
        }
        BEGIN { FS = "\t"; tolerance = ENVIRON["tolerance"] + 0 }
        $1 "" != page { if (NR > 1) finish(); page = $1 "" }
        $2 == "page" { old = $4; targets = substr($0, length($1 $2 $3 $4) + 4); next }
        { shares += $2 }
        END { if (NR) finish(); print "reporter:counter:PageRank,Moving," moving + 0 > "/dev/stderr" }
  stages:
    - name: links
      input:
        paths: [s3://web/links]
      # A target is printed by itself too, since it may have no links of its own.
      map: {command: [awk, -F, '\t', 'NF { print; print $2 }']}
      reduce: {command: [awk, -f, gather.awk]}
    - name: rank
      input: {stage: links}
      map: {command: [awk, -f, share.awk]}
      reduce: {command: [awk, -f, add.awk], tasks: 2}
      repeat: {whileCounter: PageRank/Moving, maxRounds: 100}
    - name: order
      input: {stage: rank}
      map: {command: [cut, -f, "1,2"]}
      shuffle: {keyFields: 2, sortBy: "-k2,2nr -k1,1"}
      reduce: {builtin: identity, tasks: 1}
      output:
        path: s3://results/pagerank
        mode: Overwrite
