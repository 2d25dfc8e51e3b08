/** Hot enough to be compiled, with null checks that the JVM makes by catching SIGSEGV. */
public class Nulls {
    static int length(int[] array) {
        return array.length;
    }

    public static void main(String[] arguments) {
        long sum = 0;

        for (int i = 0; i < 300000; i++) {
            try {
                sum += length(i % 50000 == 49999 ? null : new int[i % 7]);
            } catch (NullPointerException expected) {
                sum *= 3;
            }
        }
        System.out.println(sum);
    }
}
