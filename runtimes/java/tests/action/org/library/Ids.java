package org.library;

import java.util.Random;

/** It keeps a random prefix, as MongoDB's ObjectId does. */
public final class Ids {
    private static final int PREFIX = new Random().nextInt();
    private static int counter;

    public static Object next() {
        return PREFIX + "-" + counter++;
    }
}
