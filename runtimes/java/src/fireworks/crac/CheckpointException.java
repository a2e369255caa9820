package fireworks.crac;

/** org.crac ignores a package that lacks this class. */
public final class CheckpointException extends Exception {
    private static final long serialVersionUID = 1;
}
