"""Counts the words of a file into a folder, with PySpark."""

import sys
from operator import add

from pyspark import SparkContext
from steps import words

with SparkContext() as spark:
    counts = spark.textFile(sys.argv[1]).flatMap(words).reduceByKey(add, 2)
    counts.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(sys.argv[2])
