package fireworks.crac;

import java.lang.ref.Reference;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;

/** The resources that the action has registered, in order. */
public final class Context {
    private final List<Resource> resources = new ArrayList<>();
    // org.crac holds a resource weakly. Without this, whether its hooks run would depend on the garbage collector.
    private final List<Object> pinned = new ArrayList<>();
    private boolean restored;

    Context() {}

    public synchronized void register(Resource resource) {
        if (restored) {
            return;
        }
        resources.add(resource);
        Object handler = Proxy.isProxyClass(resource.getClass()) ? Proxy.getInvocationHandler(resource) : null;
        if (handler instanceof Reference) {
            pinned.add(((Reference<?>) handler).get());
        }
    }

    public synchronized boolean isEmpty() {
        return resources.isEmpty();
    }

    public void beforeCheckpoint() throws Exception {
        Resource[] all = registered();
        for (int i = all.length - 1; i >= 0; i--) {
            enter(all[i]).beforeCheckpoint(this);
        }
    }

    public void afterRestore() throws Exception {
        synchronized (this) {
            restored = true;
        }
        for (Resource resource : registered()) {
            enter(resource).afterRestore(this);
        }
    }

    private synchronized Resource[] registered() {
        return resources.toArray(new Resource[0]);
    }

    /** Gives a hook the context class loader that the action's main method has. */
    private static Resource enter(Resource resource) {
        Thread.currentThread().setContextClassLoader(resource.getClass().getClassLoader());
        return resource;
    }
}
