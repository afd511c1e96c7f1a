import org.apache.spark.sql.SparkSession;

/** Runs a query, and writes its rows as Parquet. */
public class SparkQuery {
  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.sql(args[0]).write().parquet(args[1]);
    spark.stop();
  }
}
