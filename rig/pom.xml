<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Names the Kafka broker that the tests start. Nothing is built from it. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>fireworks</groupId>
  <artifactId>test-broker</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.1.0</version>
    </dependency>
  </dependencies>
</project>
