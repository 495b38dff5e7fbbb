import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** TOPIC FILE...: with each file's settings, writes its path and prints what it reads back. */
public class LogIn {
    public static void main(String[] arguments) throws Exception {
        for (String path : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            settings.load(new FileReader(path));
            try {
                System.out.println(roundTrip(settings, new TopicPartition(arguments[0], 0), path));
            } catch (java.util.concurrent.ExecutionException failure) {
                System.out.println(failure.getCause().getClass().getSimpleName());
            }
        }
    }

    static String roundTrip(Properties settings, TopicPartition at, String value) throws Exception {
        long offset;
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            offset = producer.send(new ProducerRecord<>(at.topic(), value)).get().offset();
        }
        var reader = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, reader, reader)) {
            consumer.assign(List.of(at));
            consumer.seek(at, offset);
            return consumer.poll(Duration.ofSeconds(30)).iterator().next().value();
        }
    }
}
