package sun.security.ec;

/** The tests have no OpenJ9. This stands in for Semeru's class, which the agent knows only by name. */
public final class NativeECKeyPairGenerator {
    public static Object load() {
        return "loaded";
    }
}
