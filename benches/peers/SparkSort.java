import org.apache.spark.sql.SparkSession;

/** Sorts the lines of a file, with the DataFrame API. */
public class SparkSort {
  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.read().text(args[0]).sort("value").write().text(args[1]);
    spark.stop();
  }
}
