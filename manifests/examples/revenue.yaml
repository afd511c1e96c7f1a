# Joins one day's orders with their customers, and sums them by country. Both outputs appear, or neither does.
# The inputs have tab-separated lines: customer and country; and order, customer and cents.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: revenue
spec:
  image: busybox:1.37
  parameters: {day: "2026-01-31"}
  files:
    - name: join.awk
      content: |
        BEGIN { FS = OFS = "\t" }
        # Joining "" to a field makes awk compare it as text, so 007 is not 7.
        $2 == 0 { customer = $1 ""; country = $3; next }
        $1 "" == customer { print $3, country, $4; next }
        { unknown++ }
        END { print "reporter:counter:Join,OrdersWithoutCustomer," unknown + 0 > "/dev/stderr" }
  stages:
    - name: join
      # Each mapper prints the customer, a tag that sorts the customer before its orders, and the other fields.
      inputs:
        - name: customers
          paths: [s3://exports/customers.tsv]
          map: {command: [awk, -F, '\t', '{ print $1 "\t0\t" $2 }']}
        - name: orders
          paths: ["s3://exports/orders/$(day)"]
          map: {command: [awk, -F, '\t', '{ print $2 "\t1\t" $1 "\t" $3 }']}
      shuffle: {keyFields: 2, partitionBy: "-k1,1"}
      reduce:
        command: [awk, -f, join.awk]
        tasks: 2
      output:
        path: s3://results/orders/$(day)
        mode: Overwrite
      # An outdated export of customers must not replace a good result.
      checks:
        - {counter: Join/OrdersWithoutCustomer, per: Inputs/orders, max: 0.01}
    - name: sum
      input: {stage: join}
      map: {command: [cut, -f, "2,3"]}
      combine: {builtin: sum}
      reduce: {builtin: sum, tasks: 1}
      output:
        path: s3://results/revenue/$(day)
        mode: Overwrite
