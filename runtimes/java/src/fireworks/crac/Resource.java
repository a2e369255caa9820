package fireworks.crac;

/** org.crac implements this with a proxy for each of the action's resources. */
public interface Resource {
    void beforeCheckpoint(Context context) throws Exception;

    void afterRestore(Context context) throws Exception;
}
