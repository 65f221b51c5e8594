package floeberg;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.iceberg.MetadataUpdate;
import org.apache.iceberg.PartitionSpecParser;
import org.apache.iceberg.RetryableValidationException;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.SortOrderParser;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequestParser;
import org.apache.iceberg.util.JsonUtil;
import org.apache.iceberg.view.ViewMetadata;
import org.apache.iceberg.view.ViewMetadataParser;

/**
 * Says what Apache's library makes of a request. Reads one question from each line of its input and
 * writes one answer for it: a {@code verdict}, and a {@code document} or a {@code message}.
 */
public final class Reference {
  private Reference() {}

  public static void main(String[] arguments) throws IOException {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      out.println(answer(JsonUtil.mapper().readTree(line)));
    }
  }

  private static JsonNode answer(JsonNode question) throws IOException {
    ObjectNode answer = JsonUtil.mapper().createObjectNode();
    try {
      String document = document(question);
      return document == null
          ? answer.put("verdict", "unchanged")
          : answer.put("verdict", "changed").set("document", JsonUtil.mapper().readTree(document));
    } catch (CommitFailedException | RetryableValidationException refusal) {
      return answer.put("verdict", "conflict").put("message", refusal.getMessage());
    } catch (RuntimeException refusal) {
      return answer.put("verdict", "invalid").put("message", refusal.toString());
    }
  }

  /** The resulting document, or null if the request changes nothing. */
  private static String document(JsonNode question) {
    JsonNode base = question.get("base");
    JsonNode request = question.get("request");
    String location = question.path("location").textValue();
    return switch (question.get("operation").textValue()) {
      case "read-table" -> readable(TableMetadataParser.fromJson(base));
      case "create-table" -> readable(create(request, location));
      case "finish-staged-table" -> commit(empty(parse(request)), parse(request));
      case "commit-table" -> commit(TableMetadataParser.fromJson(location, base), parse(request));
      case "commit-view" -> commit(ViewMetadataParser.fromJson(location, base), parse(request));
      default -> throw new AssertionError("Unknown operation: " + question.get("operation"));
    };
  }

  private static UpdateTableRequest parse(JsonNode request) {
    return UpdateTableRequestParser.fromJson(request);
  }

  private static TableMetadata create(JsonNode request, String location) {
    Schema schema = SchemaParser.fromJson(request.get("schema"));
    return TableMetadata.newTableMetadata(
        schema,
        PartitionSpecParser.fromJson(schema, request.get("partition-spec")),
        SortOrderParser.fromJson(request.get("write-order")).bind(schema),
        location,
        JsonUtil.getStringMap("properties", request));
  }

  private static TableMetadata.Builder empty(UpdateTableRequest request) {
    for (MetadataUpdate update : request.updates()) {
      if (update instanceof MetadataUpdate.UpgradeFormatVersion upgrade) {
        return TableMetadata.buildFromEmpty(upgrade.formatVersion());
      }
    }
    return TableMetadata.buildFromEmpty();
  }

  private static String commit(TableMetadata base, UpdateTableRequest request) {
    request.requirements().forEach(requirement -> requirement.validate(base));
    return commit(TableMetadata.buildFrom(base), request);
  }

  private static String commit(TableMetadata.Builder builder, UpdateTableRequest request) {
    request.updates().forEach(update -> update.applyTo(builder));
    TableMetadata next = builder.build();
    return next.changes().isEmpty() ? null : readable(next);
  }

  private static String commit(ViewMetadata base, UpdateTableRequest request) {
    request.requirements().forEach(requirement -> requirement.validate(base));
    ViewMetadata.Builder builder = ViewMetadata.buildFrom(base);
    request.updates().forEach(update -> update.applyTo(builder));
    ViewMetadata next = builder.build();
    return next.changes().isEmpty() ? null : ViewMetadataParser.toJson(next);
  }

  /** The library builds some documents that it cannot read. Those count as refused. */
  private static String readable(TableMetadata metadata) {
    String document = TableMetadataParser.toJson(metadata);
    TableMetadataParser.fromJson(document);
    return document;
  }
}
