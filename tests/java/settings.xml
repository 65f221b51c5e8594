<?xml version="1.0" encoding="UTF-8"?>
<!-- Some POMs name repositories of their own. Everything comes from Maven Central all the same. -->
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <mirrors>
    <mirror>
      <id>only-central</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>https://repo.maven.apache.org/maven2</url>
    </mirror>
  </mirrors>
</settings>
