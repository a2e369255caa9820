package fireworks.crac;

/** org.crac finds this package through the property org.crac.Core.Compat, and calls it by reflection. */
public final class Core {
    private static final Context GLOBAL = new Context();

    private Core() {}

    public static Context getGlobalContext() {
        return GLOBAL;
    }

    public static void checkpointRestore() {
        throw new UnsupportedOperationException("fireworks decides when a snapshot is made");
    }
}
