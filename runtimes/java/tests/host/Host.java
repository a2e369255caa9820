import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.security.Permission;

/**
 * Loads an action as OpenWhisk's proxy does, and prints "loaded". Each line of input then names a CLASS#METHOD, whose
 * result it prints.
 */
public final class Host {
    public static void main(String[] paths) throws Exception {
        File.createTempFile("useraction", ".jar").delete();
        URL[] urls = new URL[paths.length];
        for (int i = 0; i < paths.length; i++) {
            urls[i] = new File(paths[i]).toURI().toURL();
        }
        ClassLoader loader = new URLClassLoader(urls);
        if (System.getProperty("java.version").startsWith("1.8")) {
            System.setSecurityManager(new SecurityManager() {
                @Override
                public void checkPermission(Permission permission) {}
            });
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("loaded");
        for (String line; (line = input.readLine()) != null; ) {
            String[] names = line.split("#");
            System.out.println(loader.loadClass(names[0]).getMethod(names[1]).invoke(null));
        }
    }
}
