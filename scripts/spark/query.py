"""Runs each statement of the JSON list in the first argument, and writes every result's rows to the second."""

import json
import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
with open(sys.argv[1]) as statements:
    results = [[row.asDict() for row in spark.sql(statement).collect()] for statement in json.load(statements)]

# Python has no public way to ask which executors ran tasks.
executors = spark.sparkContext._jsc.sc().statusStore().executorList(True)
tasks = {e.id(): e.completedTasks() for e in map(executors.apply, range(executors.size())) if e.id() != "driver"}
with open(sys.argv[2], "w") as out:
    json.dump({"version": spark.version, "tasks": tasks, "results": results}, out)
spark.stop()
