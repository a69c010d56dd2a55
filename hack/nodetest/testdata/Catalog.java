import java.util.concurrent.ThreadLocalRandom;

/** Catalog keeps 100 MiB on the heap, and answers five requests a second, each of which leaves 1 MiB of garbage. */
public final class Catalog {
    private static final int ITEM_BYTES = 1000, ITEMS = 100 * 1024, PAGE_BYTES = 8 * 1024, PAGES = 128;

    private static volatile byte[] page;

    public static void main(String[] args) throws InterruptedException {
        byte[][] items = new byte[ITEMS][ITEM_BYTES];
        for (long answered = 1; ; answered++) {
            for (int i = 0; i < PAGES; i++) {
                page = new byte[PAGE_BYTES];
            }
            items[ThreadLocalRandom.current().nextInt(ITEMS)] = new byte[ITEM_BYTES];
            System.out.println("operations=".concat(Long.toString(answered)));
            Thread.sleep(200);
        }
    }
}
