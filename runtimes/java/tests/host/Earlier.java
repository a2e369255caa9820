/** Another agent, which may make generators before ours watches. */
public final class Earlier {
    public static void premain(String option) {}
}
