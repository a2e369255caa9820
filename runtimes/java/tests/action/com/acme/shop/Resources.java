package com.acme.shop;

import java.util.ArrayList;
import java.util.List;
import org.crac.Context;
import org.crac.Core;
import org.crac.Resource;

public final class Resources implements Resource {
    private static final List<String> CALLS = new ArrayList<>();

    private final String name;

    private Resources(String name) {
        this.name = name;
    }

    private static Object register(String... names) {
        for (String name : names) {
            Core.getGlobalContext().register(new Resources(name));
        }
        // Nothing of the action's refers to them.
        System.gc();
        return "registered";
    }

    public static Object two() {
        return register("first", "second");
    }

    public static Object throwsBefore() {
        return register("throws before");
    }

    public static Object throwsAfter() {
        return register("throws after");
    }

    public static Object drawsBefore() {
        return register("draws");
    }

    public static Object calls() {
        return String.join(", ", CALLS);
    }

    @Override
    public void beforeCheckpoint(Context<? extends Resource> context) {
        note("before");
        if (name.equals("draws")) {
            org.library.Ids.next();
        }
    }

    @Override
    public void afterRestore(Context<? extends Resource> context) {
        note("after");
        Math.random();
    }

    private void note(String when) {
        if (name.equals("throws " + when)) {
            throw new IllegalStateException("two\nlines é");
        }
        boolean ownLoader = Thread.currentThread().getContextClassLoader() == Resources.class.getClassLoader();
        CALLS.add(when + " " + name + (ownLoader ? "" : " with another class loader"));
    }
}
