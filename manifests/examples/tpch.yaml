# TPC-H's queries 1 and 3 over tables in Parquet. The two run side by side, and both outputs appear or neither does.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: tpch
spec:
  parameters: {delta: "90", segment: BUILDING, date: "1995-03-15"}
  stages:
    # Query 1. An average of averages would be wrong, so mappers give sums and counts, and the one reducer divides.
    - name: pricing
      input: {paths: [s3://tpch/lineitem], format: Parquet}
      map:
        sql: |
          select l_returnflag, l_linestatus,
            sum(l_quantity) as quantity,
            sum(l_extendedprice) as price,
            sum(l_extendedprice * (1 - l_discount)) as discounted,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charge,
            sum(l_discount) as discount,
            count(*) as items
          from input
          where l_shipdate <= date '1998-12-01' - $(delta)::integer
          group by l_returnflag, l_linestatus
        partial: true
      reduce:
        sql: |
          select l_returnflag, l_linestatus,
            sum(quantity) as sum_qty,
            sum(price) as sum_base_price,
            sum(discounted) as sum_disc_price,
            sum(charge) as sum_charge,
            sum(quantity) / sum(items) as avg_qty,
            sum(price) / sum(items) as avg_price,
            sum(discount) / sum(items) as avg_disc,
            sum(items) as count_order
          from input
          group by l_returnflag, l_linestatus
          order by l_returnflag, l_linestatus
      output: {path: s3://results/tpch/q1, mode: Overwrite, format: Parquet}

    # Query 3 joins on two keys, and each needs a shuffle.
    - name: open-orders
      inputs:
        - name: customer
          paths: [s3://tpch/customer]
          format: Parquet
          map:
            sql: select c_custkey as custkey from input where c_mktsegment = $(segment)
        - name: orders
          paths: [s3://tpch/orders]
          format: Parquet
          map:
            sql: |
              select o_custkey as custkey, o_orderkey as orderkey, o_orderdate, o_shippriority
              from input
              where o_orderdate < $(date)
      shuffle: {by: [custkey]}
      reduce:
        sql: select orderkey, o_orderdate, o_shippriority from orders join customer using (custkey)
    - name: revenue
      inputs:
        - {name: orders, stage: open-orders}
        - name: lineitem
          paths: [s3://tpch/lineitem]
          format: Parquet
          map:
            sql: select l_orderkey as orderkey, l_extendedprice, l_discount from input where l_shipdate > $(date)
      shuffle: {by: [orderkey]}
      reduce:
        sql: |
          select orderkey as l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue, o_orderdate, o_shippriority
          from orders join lineitem using (orderkey)
          group by orderkey, o_orderdate, o_shippriority
    # The ten best of all are among the ten best of each task.
    - name: top
      input: {stage: revenue}
      map:
        sql: from input order by revenue desc, o_orderdate limit 10
        partial: true
      reduce:
        sql: from input order by revenue desc, o_orderdate limit 10
      output: {path: s3://results/tpch/q3, mode: Overwrite, format: Parquet}
