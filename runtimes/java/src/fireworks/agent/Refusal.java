package fireworks.agent;

/** Its message completes "The action is started anew in each VM, because ...". */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    Refusal(String reason) {
        super(reason);
    }

    static Refusal of(Throwable fault) {
        if (fault instanceof Refusal) {
            return (Refusal) fault;
        }
        return new Refusal("fireworks cannot reseed the random generators of " + System.getProperty("java.vm.name") + " "
                + System.getProperty("java.version") + " (" + (fault.getCause() == null ? fault : fault.getCause())
                + "). Use an image with OpenJDK 8 to 25");
    }
}
