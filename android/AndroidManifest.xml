<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="hexbridge.android">
  <uses-sdk android:minSdkVersion="28" />
  <application>
    <!-- From Android 12, an app can load only those of the vendor's libraries that it names. -->
    <uses-native-library android:name="libcdsprpc.so" android:required="false" />
    <uses-native-library android:name="libOpenCL.so" android:required="false" />
  </application>
</manifest>
